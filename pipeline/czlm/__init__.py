"""From raw Czech text to a pretrained, evaluated and released encoder."""
