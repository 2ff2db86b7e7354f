"""Turns a request into a `Plan`: the candidates, their sizes and their penalties."""
