<?php

declare(strict_types=1);

namespace Yoke\Bench\Server;

use Yoke\Bench\Failure;
use Yoke\Bench\Instance;
use Yoke\Bench\Options;
use Yoke\Bench\Process;
use Yoke\Bench\Setup;

/** Workerman. It uses PHP's event extension where that is installed, and select() otherwise. */
final class Workerman implements Server
{
    private const MANIFEST = '{"require": {"workerman/workerman": "^5.1"}}';

    /** @param ?string $project A Composer project that has Workerman, or null for one in the user's cache. */
    public function __construct(private readonly ?string $project)
    {
    }

    public function supports(Setup $setup): bool
    {
        return !$setup->parks && !$setup->accessLog && is_file("$setup->app/workerman.php");
    }

    public function prepare(): void
    {
        $folder = $this->folder();
        if (is_file("$folder/vendor/autoload.php")) {
            return;
        }
        if ($this->project !== null) {
            throw new Failure("$folder/vendor/autoload.php is missing");
        }
        fwrite(STDERR, "Installing Workerman in $folder\n");
        Process::run(['mkdir', '-p', $folder]);
        file_put_contents("$folder/composer.json", self::MANIFEST);
        try {
            Process::run(['composer', 'update', '--quiet', '--no-interaction', "--working-dir=$folder"]);
        } catch (Failure $failure) {
            throw new Failure("give --workerman DIR, since {$failure->getMessage()}");
        }
    }

    public function start(Instance $instance): void
    {
        $setup = $instance->setup;
        $script = dirname(__DIR__, 2) . '/peers/workerman.php';
        $instance->startServer([PHP_BINARY, ...$instance->iniArguments(), $script, 'start'], [
            'BENCH_AUTOLOAD' => "{$this->folder()}/vendor/autoload.php",
            'BENCH_ENTRY' => "$setup->app/workerman.php",
            'BENCH_PORT' => (string) $instance->port,
            'BENCH_WORKERS' => (string) $setup->workers,
        ]);
    }

    private function folder(): string
    {
        return $this->project ?? Options::cacheFolder() . '/workerman';
    }
}
