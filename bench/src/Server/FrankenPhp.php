<?php

declare(strict_types=1);

namespace Yoke\Bench\Server;

use Yoke\Bench\Failure;
use Yoke\Bench\Instance;
use Yoke\Bench\Setup;

/** FrankenPHP in worker mode, on the PHP that it was built with, running the same worker script as Yoke. */
final class FrankenPhp implements Server
{
    public function __construct(private readonly ?string $program)
    {
    }

    public function supports(Setup $setup): bool
    {
        return !$setup->parks && $setup->files === [] && is_file("$setup->app/worker.php");
    }

    public function prepare(): void
    {
        if ($this->program === null) {
            throw new Failure('it needs --frankenphp FILE');
        }
    }

    public function start(Instance $instance): void
    {
        $config = $instance->write('Caddyfile', $this->caddyfile($instance));
        $instance->startServer([(string) $this->program, 'run', '--config', $config], [
            'BENCH_ENTRY' => "{$instance->setup->app}/worker.php",
            'XDG_CONFIG_HOME' => $instance->folder,
            'XDG_DATA_HOME' => $instance->folder,
        ]);
    }

    private function caddyfile(Instance $instance): string
    {
        $peers = dirname(__DIR__, 2) . '/peers';
        $workers = $instance->setup->workers;
        // FrankenPHP insists on one thread that is not a worker.
        $threads = $workers + 1;
        $ini = '';
        foreach ($instance->ini() as $name => $value) {
            $ini .= "php_ini $name $value\n";
        }
        $log = $instance->setup->accessLog ? 'log' : '';
        $encode = $instance->setup->gzip ? "encode {\ngzip " . Setup::GZIP_LEVEL . "\n}" : '';

        return <<<CADDYFILE
            {
                admin off
                auto_https off
                frankenphp {
                    num_threads $threads
                    worker "$peers/frankenphp.php" $workers
                    $ini
                }
            }
            http://127.0.0.1:$instance->port {
                bind 127.0.0.1
                root * "$peers"
                $log
                $encode
                route {
                    rewrite * /frankenphp.php
                    php
                }
            }
            CADDYFILE;
    }
}
