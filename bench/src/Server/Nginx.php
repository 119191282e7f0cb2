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
        self::startWith($instance, <<<'NGINX'
            include /etc/nginx/mime.types;
            sendfile on;
            tcp_nopush on;
            open_file_cache max=1000;
            open_file_cache_valid 1s;
            NGINX);
    }

    /** Starts nginx as the set-up asks, with these directives added to its http block and to its server block. */
    public static function startWith(Instance $instance, string $http, string $server = ''): void
    {
        $setup = $instance->setup;
        $user = posix_geteuid() === 0 ? 'user root;' : '';
        $pair = $setup->tls ? $instance->certificate() : null;
        $tls = $pair === null ? '' : " ssl; ssl_protocols TLSv1.3; ssl_certificate $pair; ssl_certificate_key $pair";
        $log = $setup->accessLog ? '/dev/stderr combined buffer=64k flush=100ms' : 'off';
        $gzip = $setup->gzip ? 'on; gzip_types *; gzip_http_version 1.0; gzip_comp_level ' . Setup::GZIP_LEVEL : 'off';
        $config = $instance->write('nginx.conf', <<<NGINX
            $user
            daemon off;
            pid nginx.pid;
            error_log stderr;
            worker_processes 1;
            events { worker_connections 1024; }
            http {
                access_log $log;
                gzip $gzip;
                keepalive_requests 1000000000;
                client_body_temp_path temp;
                fastcgi_temp_path temp;
                proxy_temp_path temp;
                scgi_temp_path temp;
                uwsgi_temp_path temp;
                $http
                server {
                    listen 127.0.0.1:$instance->port$tls;
                    root "{$instance->root()}";
                    $server
                }
            }
            NGINX);
        $instance->startServer(['/usr/sbin/nginx', '-e', 'stderr', '-p', $instance->folder, '-c', $config]);
    }
}
