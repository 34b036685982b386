# A network trained at ε = 1 predicts ż at ε = 1.5, under three adaptation laws side by side.
# Shift the plant while it runs: ros2 param set /plant epsilon 0.7

/**/plant:
  ros__parameters:
    system: van_der_pol
    dt: 0.01
    epsilon: 1.5
    position_noise: 0.001

/**/estimator:
  ros__parameters:
    signals: [state/z/position, state/theta/position]
    names: [z, theta]

# The default law.
/**/predictor:
  ros__parameters:
    model: package://ct_adapt/config/van_der_pol.npz

# The super-twisting law in Case I: the inputs' derivatives are known.
/**/predictor_sta1:
  ros__parameters:
    model: package://ct_adapt/config/van_der_pol.npz
    law: sta
    rate: 100.0
    derivatives: [state/z/velocity, state/theta/velocity]

# And in Case II: they come from the estimator.
/**/predictor_sta2:
  ros__parameters:
    model: package://ct_adapt/config/van_der_pol.npz
    law: sta
    rate: 100.0
    derivatives: [estimator/estimate/z/velocity, estimator/estimate/theta/velocity]
