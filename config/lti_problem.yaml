# The example of Herceg and Antunes: x[k+1] = A x[k] + B u[k] + w[k].
# `python -m benchmarks.paper_certificate --posterior config/lti.npz` certifies it.
A: [[1.0, 0.1], [0.0, 1.0]]
B: [[0.0], [1.0]]
Q: [[1.0, 0.0], [0.0, 0.1]]
R: [[0.01]]
horizon: 10
dt: 0.1
delta: 0.05
rho: 0.08
noise: {kind: gaussian, std: 0.02}
