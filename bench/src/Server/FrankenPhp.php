<?php

declare(strict_types=1);

namespace Yoke\Bench\Server;

use Yoke\Bench\Failure;
use Yoke\Bench\Instance;
use Yoke\Bench\Setup;

/** FrankenPHP, on the PHP that it was built with, running the same script as Yoke. */
final class FrankenPhp implements Classic
{
    public function __construct(private readonly ?string $program)
    {
    }

    public function supports(Setup $setup): bool
    {
        return !$setup->parks && $setup->files === [] && ($setup->classic || is_file($setup->worker));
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
            'BENCH_ENTRY' => $instance->setup->worker,
            'BENCH_APP' => $instance->setup->app,
            'XDG_CONFIG_HOME' => $instance->folder,
            'XDG_DATA_HOME' => $instance->folder,
        ]);
    }

    private function caddyfile(Instance $instance): string
    {
        $setup = $instance->setup;
        [$root, $script] = $setup->classic ? [$instance->root(), 'index.php'] : [dirname(__DIR__, 2) . '/peers', 'frankenphp.php'];
        $worker = $setup->classic ? '' : "worker \"$root/$script\" $setup->workers";
        // FrankenPHP insists on one thread that is not a worker.
        $threads = $setup->workers + ($setup->classic ? 0 : 1);
        $ini = '';
        foreach ($instance->ini() as $name => $value) {
            $ini .= "php_ini $name $value\n";
        }
        $log = $setup->accessLog ? 'log' : '';
        $encode = $setup->gzip ? "encode {\ngzip " . Setup::GZIP_LEVEL . "\n}" : '';

        return <<<CADDYFILE
            {
                admin off
                auto_https off
                servers {
                    protocols h1 h2c
                }
                frankenphp {
                    num_threads $threads
                    $worker
                    $ini
                }
            }
            http://127.0.0.1:$instance->port {
                bind 127.0.0.1
                root * "$root"
                $log
                $encode
                route {
                    rewrite * /$script
                    php
                }
            }
            CADDYFILE;
    }
}
