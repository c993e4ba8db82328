"""The implementation of each command. `app` imports one only when it runs."""
