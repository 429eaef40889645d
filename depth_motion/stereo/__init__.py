"""From a rectified pair to its disparity. Left pixel x matches right pixel x - d."""
