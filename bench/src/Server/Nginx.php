<?php

declare(strict_types=1);

namespace Yoke\Bench\Server;

use Yoke\Bench\Instance;
use Yoke\Bench\Setup;

/** nginx alone, for static files. It keeps them open, and like Yoke sees a change within a second. */
final class Nginx implements Server
{
    public function supports(Setup $setup): bool
    {
        return $setup->files !== [];
    }

    public function prepare(): void
    {
    }

    public function start(Instance $instance): void
    {
        $user = posix_geteuid() === 0 ? 'user root;' : '';
        $pair = $instance->setup->tls ? $instance->certificate() : null;
        $tls = $pair === null ? '' : " ssl; ssl_protocols TLSv1.3; ssl_certificate $pair; ssl_certificate_key $pair";
        $config = $instance->write('nginx.conf', <<<NGINX
            $user
            daemon off;
            pid nginx.pid;
            error_log stderr;
            worker_processes 1;
            events { worker_connections 1024; }
            http {
                include /etc/nginx/mime.types;
                access_log off;
                keepalive_requests 1000000000;
                sendfile on;
                tcp_nopush on;
                open_file_cache max=1000;
                open_file_cache_valid 1s;
                client_body_temp_path temp;
                fastcgi_temp_path temp;
                proxy_temp_path temp;
                scgi_temp_path temp;
                uwsgi_temp_path temp;
                server {
                    listen 127.0.0.1:$instance->port$tls;
                    root "{$instance->root()}";
                }
            }
            NGINX);
        $instance->startServer(['/usr/sbin/nginx', '-e', 'stderr', '-p', $instance->folder, '-c', $config]);
    }
}
