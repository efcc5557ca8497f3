"""RUN/report.html: one offline page that says what was measured, and shows it."""
