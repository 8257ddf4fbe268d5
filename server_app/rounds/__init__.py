"""Rounds: who is sent what, the wait for their replies, and what is made of them."""
