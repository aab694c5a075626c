from scripts.processes import Server
from tests.servers.programs import program

MAIN_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {}
http {
    access_log access.log;
    client_body_temp_path body;
    fastcgi_temp_path fastcgi;
    proxy_temp_path proxy;
    scgi_temp_path scgi;
    uwsgi_temp_path uwsgi;
    include site.conf;
}
"""


class Nginx(Server):
    """nginx with `config` as the inside of its http block, where LISTEN stands for its address and port."""

    def __init__(self, config, *, port=None):
        binary = program("nginx")
        super().__init__(port=port)
        self.access_log = self.folder / "access.log"
        (self.folder / "nginx.conf").write_text(MAIN_CONFIG)
        (self.folder / "site.conf").write_text(config.replace("LISTEN", f"127.0.0.1:{self.port}"))
        self.command = [binary, "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]
