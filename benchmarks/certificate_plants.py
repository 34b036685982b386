from rigs.certificates.chains import gaussian, reference  # noqa: F401
