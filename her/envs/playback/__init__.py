"""What `her eval` puts around a task: chosen goals and a camera."""
