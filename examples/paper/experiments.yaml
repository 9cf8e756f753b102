figures: [spectrum]  # the default target, check, accept and the report cover only these
baselines: baselines
style: {width: 3.25, font: STIXGeneral, titles: false}  # one column of the paper

experiments:
  - name: spectrum
    data: {model: linear, n: 40, d: 400, sigma: 1, covariance: power_law}
    estimators:
      - {method: min_norm, label: 'least $\ell_p$ norm'}
      - {method: "estimators.py:TopFeatures", count: 2, label: top two features}
    sweep: {p: [1, 1.1, 1.25, 1.5, 2], decay: [0, 1]}
    trials: 100
    plot: {x: p, colour: decay, ylabel: 'excess risk $R(\hat w)$', names: {decay: '$\beta$'}}
    claims: [{best_is_interior: p, where: {decay: 0}}]
