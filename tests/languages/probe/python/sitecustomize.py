"""Empty, as in a project that is older than this file. `app` then imports urllib before the SDK."""
