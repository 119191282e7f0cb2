<?php

declare(strict_types=1);

namespace Yoke\Bench\Workload;

use Yoke\Bench\Exchange;
use Yoke\Bench\Failure;
use Yoke\Bench\Instance;
use Yoke\Bench\Route;
use Yoke\Bench\Setup;
use Yoke\Bench\Wait;

/** The memory that a parked request takes in the whole server. The kernel's own, for sockets, is not counted. */
final class Parked extends Comparison
{
    /** Few enough to fit in any server's listen backlog. */
    private const BATCH = 250;
    private const SPARE_DESCRIPTORS = 200;

    public function __construct(string $app, int $requests)
    {
        parent::__construct(new Setup($app, $requests, parks: true), 'KiB each');
    }

    public function describe(): string
    {
        $requests = number_format($this->setup->connections);

        return "PSS of the whole server before, while and --seconds after one worker holds $requests sleeping requests";
    }

    protected function measure(Instance $instance, int $seconds): array
    {
        $count = $this->setup->connections;
        $needed = $count + self::SPARE_DESCRIPTORS;
        if ((posix_getrlimit()['soft openfiles'] ?? 0) < $needed) {
            throw new Failure("$needed open files are needed; raise `ulimit -Hn` or lower --parked");
        }
        $instance->warmUp(new Route('/?do=nothing'), 1);
        $before = $instance->tree()->pssKib();
        $held = $this->hold($instance, $count);
        $during = $instance->tree()->pssKib();
        $instance->send('/?do=release')->expect('done');
        foreach ($held as $exchange) {
            $exchange->expect('done');
        }
        sleep($seconds);

        return [
            'before MiB' => $before / 1024.0,
            'parked MiB' => $during / 1024.0,
            'after MiB' => $instance->tree()->pssKib() / 1024.0,
            'KiB each' => fdiv($during - $before, $count),
        ];
    }

    /** @return list<Exchange> */
    private function hold(Instance $instance, int $count): array
    {
        $held = [];
        for ($sent = 1; $sent <= $count; $sent++) {
            $held[] = $instance->send('/?do=hold');
            if ($sent % self::BATCH === 0 || $sent === $count) {
                Wait::until("$sent requests to park", static fn (): bool => Report::fetch($instance)->parked === $sent);
            }
        }

        return $held;
    }
}
