"""The pretrained network `MSD_musicnn` (Pons and Serra, 2019): fetching it and running it."""
