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
        $evades = $this->keepAlive && $setup->workers > 1 && $setup->workers < $setup->connections;

        return !$setup->parks && !$evades && is_file("$setup->app/public/index.php");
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
                ...$instance->iniArguments(),
            ],
            // The socket exists before the pool does, and under load forking the rest would take seconds.
            ready: fn (): bool => count($instance->tree()->pids()) > $this->children($instance->setup),
        );
        $this->startNginx($instance);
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

    /** Bodies of up to 1 MiB stay in memory, both ways. */
    private function startNginx(Instance $instance): void
    {
        $pool = $this->keepAlive ? "keepalive {$instance->setup->connections}; keepalive_requests 1000000000;" : '';
        $keep = $this->keepAlive ? 'on' : 'off';
        Nginx::startWith($instance, "upstream fpm { server unix:$instance->folder/fpm.sock; $pool }", <<<NGINX
            client_max_body_size 0;
            client_body_buffer_size 1100k;
            fastcgi_buffers 68 16k;
            location / {
                include /etc/nginx/fastcgi_params;
                fastcgi_param SCRIPT_FILENAME \$document_root/index.php;
                fastcgi_param SCRIPT_NAME /index.php;
                fastcgi_keep_conn $keep;
                fastcgi_pass fpm;
            }
            NGINX);
    }
}
