# Both teachers follow the student at every step.
teachers::concurrent: true
