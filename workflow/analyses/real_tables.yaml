# Whether Figure 3c of Donhauser et al. carries over from Leukemia to other wide tables.
# Parameters: the section `real_tables` of config.yaml.
__variables__:
  table_names: ?list(dict.fromkeys(only or tables))

caption: The protocol of Figure 3c on other wide tables.
hooks: interpolab.analyses.hooks.real_tables

data: {model: table, test_size: 0.1, scaling: unit_norm, scale_on: all, fit_intercept: false}
sweep:
  noise: ?label_noise
  p: ?p_values
metrics: [error]
variants:
  ?for table in table_names:
    - data:
        path: ?f"{table}.mat"
        url: ?f"{url}/{table}.mat"
        <: ?tables[table].model_dump(exclude={"source"}, exclude_none=True)
      estimators:
        - method: max_margin
          label: ?table
trials: ?trials
chunk: ?chunk
stream: real_tables

parameters:
  sources:
    ?for table in table_names:
      ?table: ?tables[table].source or table

plot:
  title: Does the interior best $p$ carry over?
  subtitle: Each table's test error minus that at the largest $p$, over {trials} splits
