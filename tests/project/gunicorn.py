"""gunicorn's configuration in the tests."""

control_socket_disable = True  # every server would use the same path


def post_worker_init(worker):
    worker.log.info("Worker ready")
