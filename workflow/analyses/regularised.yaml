# Section 2.2 of Donhauser et al.: where the bias term dominates, the best penalty should not improve the rate.
# Parameters: the section `regularised` of config.yaml.
__variables__:
  points: ?[dict(n=n, d=round(n**beta), p=p) for beta, p in cases for n in ns]
  max_entries: ?max(max_simulated_entries, min(point["n"] * point["d"] for point in points))
  simulated_points: ?[point for point in points if point["n"] * point["d"] <= max_entries]
__definitions__:
  - |
    def add_penalties(point):
        return point | dict(penalty=[round(unit * sigma / point["n"] ** 0.5, 12) for unit in penalties])

caption: The interpolator against the best penalised lp estimator, at d = n^beta.
hooks: interpolab.analyses.hooks.regularised

data:
  model: linear
  sigma: ?sigma
variants:
  - estimators: [min_norm]
    sweep: ?simulated_points
  - estimators: [penalised]
    sweep: ?list(map(add_penalties, simulated_points))
trials: ?trials
chunk: ?chunk

inputs:
  theory:
    predicted: true
    variants:
      - estimators: [min_norm]
        sweep: ?points
      - estimators: [penalised]
        sweep: ?list(map(add_penalties, points))

parameters:
  betas: ?sorted({beta for beta, p in cases})

plot:
  title: Does the best penalty improve the rate?
  subtitle: ?rf"$\sigma = {sigma:g}$; mean and standard error of {{trials}} runs"
