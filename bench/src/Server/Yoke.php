<?php

declare(strict_types=1);

namespace Yoke\Bench\Server;

use Yoke\Bench\Failure;
use Yoke\Bench\Instance;
use Yoke\Bench\Process;
use Yoke\Bench\Setup;

/** Yoke with its default settings, and with those in the benchmark's environment. */
final class Yoke implements Classic
{
    /** A cap also has to cover the requests that ask the worker how many are parked. */
    private const SPARE_REQUESTS = 64;

    public function __construct(private readonly ?string $build)
    {
    }

    public function supports(Setup $setup): bool
    {
        return $setup->classic || is_file($setup->worker);
    }

    public function prepare(): void
    {
        if ($this->build === null) {
            throw new Failure('it needs --threads DIR');
        }
        if (!is_executable("$this->build/yoke")) {
            throw new Failure("$this->build/yoke is missing; run scripts/build, or give --build DIR");
        }
    }

    public function start(Instance $instance): void
    {
        $setup = $instance->setup;
        $caps = ['WORKER_MAX_CONCURRENCY', 'MAX_CONNECTIONS', 'QUEUE_CAPACITY'];
        $pair = $setup->tls ? $instance->certificate() : null;
        $instance->startServer(
            [
                'env', "--chdir=$setup->app", realpath((string) $this->build) . '/yoke', 'serve', '--root', $instance->root(),
                ...($setup->classic ? [] : [$setup->worker]),
                '--listen', "127.0.0.1:$instance->port", '--workers', (string) $setup->workers,
                ...($setup->hooks ? ['--runtime-hooks', 'all'] : []),
                ...($setup->gzip ? ['--compression-gzip-level', (string) Setup::GZIP_LEVEL] : []),
                ...($setup->accessLog ? ['--access-log', 'all'] : []),
                // The default user may be unable to read the checkout.
                ...(posix_geteuid() === 0 ? ['--user', 'root'] : []),
                ...($pair === null ? [] : ['--tls-cert', $pair, '--tls-key', $pair]),
                ...$instance->iniArguments(),
            ],
            $setup->parks ? array_fill_keys($caps, (string) ($setup->connections + self::SPARE_REQUESTS)) : [],
            static fn (Process $yoke): bool => str_contains($yoke->output(), 'Server listening'),
        );
    }
}
