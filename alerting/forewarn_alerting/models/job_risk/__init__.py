"""The job-failure and runtime models, which predict from a site's job history whether, how and when a job will end."""
