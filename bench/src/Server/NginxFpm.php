<?php

declare(strict_types=1);

namespace Yoke\Bench\Server;

use Yoke\Bench\Instance;
use Yoke\Bench\Setup;

/**
 * nginx in front of a static PHP-FPM pool, on a Unix socket.
 *
 * A kept connection occupies an FPM child even while idle, so with fewer children than connections some requests
 * starve. That leaves two fair set-ups: kept connections and a child for each client, or as many children as the
 * other servers have workers and a connection for each request. Which is faster depends on the application.
 */
final class NginxFpm implements Classic
{
    public function __construct(private readonly bool $keepAlive, private readonly ?int $children = null)
    {
    }

    public function supports(Setup $setup): bool
    {
        // A workload that asks for several workers is about sharing them, which a child for each client evades.
        return !$setup->parks && !($this->keepAlive && $setup->workers > 1) && is_file("$setup->app/public/index.php");
    }

    public function prepare(): void
    {
    }

    public function start(Instance $instance): void
    {
        $instance->startServer(
            [
                '/usr/sbin/php-fpm' . PHP_MAJOR_VERSION . '.' . PHP_MINOR_VERSION, '--nodaemonize', '--force-stderr',
                '--allow-to-run-as-root', '--fpm-config', $instance->write('fpm.conf', $this->fpmConfig($instance)),
                ...$instance->setup->iniArguments(),
            ],
            // The socket exists before the pool does, and under load forking the rest would take seconds.
            ready: fn (): bool => count($instance->tree()->pids()) > $this->children($instance->setup),
        );
        $config = $instance->write('nginx.conf', $this->nginxConfig($instance));
        $instance->startServer(['/usr/sbin/nginx', '-e', 'stderr', '-p', $instance->folder, '-c', $config]);
    }

    private function children(Setup $setup): int
    {
        return $this->children ?? ($this->keepAlive ? $setup->connections : $setup->workers);
    }

    private function fpmConfig(Instance $instance): string
    {
        return <<<INI
            [global]
            error_log = /dev/null
            [bench]
            listen = $instance->folder/fpm.sock
            listen.backlog = 4096
            pm = static
            pm.max_children = {$this->children($instance->setup)}
            clear_env = no
            INI;
    }

    private function nginxConfig(Instance $instance): string
    {
        $setup = $instance->setup;
        $user = posix_geteuid() === 0 ? 'user root;' : '';
        $pool = $this->keepAlive ? "keepalive $setup->connections; keepalive_requests 1000000000;" : '';
        $keep = $this->keepAlive ? 'on' : 'off';

        return <<<NGINX
            $user
            daemon off;
            pid nginx.pid;
            error_log stderr;
            worker_processes 1;
            events { worker_connections 1024; }
            http {
                access_log off;
                keepalive_requests 1000000000;
                client_body_temp_path temp;
                fastcgi_temp_path temp;
                proxy_temp_path temp;
                scgi_temp_path temp;
                uwsgi_temp_path temp;
                upstream fpm { server unix:$instance->folder/fpm.sock; $pool }
                server {
                    listen 127.0.0.1:$instance->port;
                    root "$setup->app/public";
                    location / {
                        include /etc/nginx/fastcgi_params;
                        fastcgi_param SCRIPT_FILENAME \$document_root/index.php;
                        fastcgi_param SCRIPT_NAME /index.php;
                        fastcgi_keep_conn $keep;
                        fastcgi_pass fpm;
                    }
                }
            }
            NGINX;
    }
}
