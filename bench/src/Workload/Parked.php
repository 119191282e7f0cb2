<?php

declare(strict_types=1);

namespace Yoke\Bench\Workload;

use Yoke\Bench\Instance;
use Yoke\Bench\Route;
use Yoke\Bench\Setup;

/** The memory that a parked request takes in the whole server. The kernel's own, for sockets, is not counted. */
final class Parked extends Comparison
{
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
        $instance->warmUp(new Route('/?do=nothing'), 1);
        $before = $instance->tree()->pssKib();
        $held = Report::park($instance, '/?do=hold');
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
}
