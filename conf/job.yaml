hydra:
  output_subdir: null  # a job writes .hydra itself, unless it would replace another run's
  callbacks:
    maximise:
      _target_: hogdet.cli.sweeps.Maximise
    swept:
      _target_: hogdet.cli.sweeps.Swept
    summary:
      _target_: hogdet.cli.sweeps.Summary
  job_logging:
    formatters:
      simple:
        format: "%(message)s"
