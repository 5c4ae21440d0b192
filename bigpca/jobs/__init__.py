"""Each command as a short function over the layers below."""
