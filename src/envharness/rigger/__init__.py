"""EnvRigger: observe, diagnose, write, check, validate."""
