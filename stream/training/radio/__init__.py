"""Trains a model on the tracks that radio stations play, for `genrestream learn`.

`stations` chooses the stations, `listener` collects their tracks, and `fitting` trains and scores
the model. Only descriptors are stored, and never audio.
"""
