hydra:
  callbacks:
    maximise:
      _target_: hogdet.cli.sweeps.Maximise
    summary:
      _target_: hogdet.cli.sweeps.Summary
  job_logging:
    formatters:
      simple:
        format: "%(message)s"
