"""The law `ensemble`. `law.py` puts its stages together."""
