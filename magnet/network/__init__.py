"""All of the torch modules: MAG-Net, its variants, the retina gate and the frame pipeline."""
