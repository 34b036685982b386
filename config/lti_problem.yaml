# The example of Herceg and Antunes: x[k+1] = A x[k] + B u[k] + w[k].
# lti.npz is its posterior, made as at the top of docs/certificate.md.
A: [[1.0, 0.1], [0.0, 1.0]]
B: [[0.0], [1.0]]
Q: [[1.0, 0.0], [0.0, 0.1]]
R: [[0.01]]
horizon: 10
dt: 0.1
delta: 0.05
rho: 0.08
noise: {kind: gaussian, std: 0.02}
