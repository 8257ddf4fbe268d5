"""Hosting: the processes of a coordinator and a silo. They log to `fudws`, and print nothing."""
