<?php

declare(strict_types=1);

namespace Yoke\Bench\Workload;

use Yoke\Bench\Failure;
use Yoke\Bench\Instance;
use Yoke\Bench\Load;
use Yoke\Bench\Route;
use Yoke\Bench\Setup;
use Yoke\Bench\Wait;

/** The CPU time of one park and resume. It includes that park's small share of the request around it. */
final class Park extends Comparison
{
    private const CLIENTS = 256;
    private const PARKS_PER_REQUEST = 200;

    public function __construct(string $app)
    {
        parent::__construct(new Setup($app, self::CLIENTS, parks: true), 'CPU us/park');
    }

    public function describe(): string
    {
        return sprintf(
            'one worker on one core, %d overlapping requests that each take the shortest sleep %d times',
            self::CLIENTS,
            self::PARKS_PER_REQUEST,
        );
    }

    protected function measure(Instance $instance, int $seconds): array
    {
        $route = new Route('/?do=park&n=' . self::PARKS_PER_REQUEST);
        $instance->warmUp($route, self::CLIENTS);
        $before = $this->drain($instance);
        [$after, $cpu] = $instance->tree()->cpuDuring(function () use ($instance, $route, $seconds): Report {
            (new Load($instance, $route, self::CLIENTS, $seconds))->result();

            return $this->drain($instance);
        });
        if ($after->parkedPeak < 2) {
            throw new Failure('no two requests overlapped, so none was parked');
        }
        $parks = $after->parks - $before->parks;

        return ['parks' => $parks, 'most at once' => $after->parkedPeak, 'CPU us/park' => $cpu / $parks];
    }

    /** A request's parks are counted when it ends, and those that wrk left behind still run. */
    private function drain(Instance $instance): Report
    {
        Wait::until('the last requests to end', static fn (): bool => Report::fetch($instance)->parked === 0);

        return Report::fetch($instance);
    }
}
