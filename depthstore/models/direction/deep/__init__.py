"""The models of the `deep` extra. Nothing here is imported unless one of them is asked for."""
