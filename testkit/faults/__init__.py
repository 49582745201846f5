"""A bench that misbehaves on demand, for the fault tests and the fault benchmark."""
