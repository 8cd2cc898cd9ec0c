"""Attacks that read or forge the context. They require contextual arms."""
