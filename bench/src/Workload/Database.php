<?php

declare(strict_types=1);

namespace Yoke\Bench\Workload;

use Yoke\Bench\Cores;
use Yoke\Bench\Failure;
use Yoke\Bench\Instance;
use Yoke\Bench\Options;
use Yoke\Bench\Process;
use Yoke\Bench\Route;
use Yoke\Bench\Server\NginxFpm;
use Yoke\Bench\Server\Server;
use Yoke\Bench\Setup;
use Yoke\Bench\Table;
use Yoke\Bench\Wait;

/**
 * A route that waits in a real query. MariaDB shares the load's core, and its time and memory are nobody's. FPM runs
 * with a child for each client, and again with the fewest children that take as much memory as Yoke.
 */
final class Database implements Workload
{
    private const CLIENTS = 256;

    private readonly Setup $setup;
    private readonly Route $route;

    public function __construct(string $app)
    {
        $this->setup = new Setup($app, self::CLIENTS, parks: true, hooks: true);
        $this->route = new Route('/');
    }

    public function describe(): string
    {
        return sprintf('a query that takes MariaDB 10 ms, through PDO, %d clients, server on one core', self::CLIENTS);
    }

    public function suits(Server $server): bool
    {
        return $server->supports($this->setup) || $server instanceof NginxFpm;
    }

    public function run(array $servers, Options $options): Table
    {
        $folder = sys_get_temp_dir() . '/yoke-bench-' . bin2hex(random_bytes(6));
        mkdir($folder, 0700);
        putenv("BENCH_DATABASE=$folder/socket");
        $database = new Process([
            '/usr/sbin/mariadbd', '--no-defaults', "--datadir=$folder", "--socket=$folder/socket", '--skip-networking',
            '--skip-grant-tables', '--max-connections=1000', '--innodb-log-file-size=4M',
            ...(posix_geteuid() === 0 ? ['--user=root'] : []),
        ], Cores::apart()->load);
        try {
            Wait::until('MariaDB to start', static fn (): bool => $database->running()
                ? str_contains($database->output(), 'ready for connections')
                : throw new Failure($database->output()));
            if (isset($servers['yoke'], $servers['fpm-small'])) {
                $children = $this->childrenWorth($this->memoryOf($servers['yoke']));
                $servers['fpm-small'] = new NginxFpm(keepAlive: false, children: $children);
                fwrite(STDERR, "  fpm-small has $children children\n");
            }

            return (new Steady($this->setup, $this->route, 'req/s', warmUpSeconds: 1))->run($servers, $options);
        } finally {
            $database->stop();
            Process::run(['rm', '-r', $folder]);
        }
    }

    private function childrenWorth(int $kib): int
    {
        [$few, $many] = [8, 64];
        $least = $this->memoryOf(new NginxFpm(keepAlive: false, children: $few));
        $each = ($this->memoryOf(new NginxFpm(keepAlive: false, children: $many)) - $least) / ($many - $few);

        return max(1, min(self::CLIENTS, $few + (int) ceil(($kib - $least) / $each)));
    }

    private function memoryOf(Server $server): int
    {
        return Instance::with($server, $this->setup, function (Instance $instance): int {
            $instance->warmUp($this->route, self::CLIENTS);

            return $instance->tree()->pssKib();
        });
    }
}
