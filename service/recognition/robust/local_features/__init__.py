"""Image to Hessian-affine features."""
