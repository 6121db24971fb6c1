"""All that knows about the Fetch robot. The rest of her works with any goal environment."""
