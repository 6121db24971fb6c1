"""The plugins that flags switch on. They use the hooks that yours do."""
