<?php

declare(strict_types=1);

namespace Yoke\Bench\Workload;

use Yoke\Bench\Failure;
use Yoke\Bench\Instance;
use Yoke\Bench\Setup;

/** Event streams that are all open at once. FPM and FrankenPHP would need a process or a thread for each. */
final class Streams extends Comparison
{
    public function __construct(string $app, int $streams)
    {
        parent::__construct(new Setup($app, $streams, parks: true), 'CPU us/event');
    }

    public function describe(): string
    {
        return number_format($this->setup->connections) . ' event streams on one worker, each with an event a second';
    }

    protected function measure(Instance $instance, int $seconds): array
    {
        $first = Report::fetch($instance);
        $before = $instance->tree()->pssKib();
        $streams = Report::park($instance, '/?do=stream');
        [$events, $cpu] = $instance->tree()->cpuDuring(static function () use ($instance, $seconds): int {
            $start = Report::fetch($instance);
            sleep($seconds);

            return Report::fetch($instance)->parks - $start->parks;
        });
        $during = $instance->tree()->pssKib();

        $instance->send('/?do=release')->expect('done');
        $received = 0;
        foreach ($streams as $id => $stream) {
            $body = $stream->body();
            $count = preg_match_all('/data: (.*)\n\n/', $body, $data);
            if ($data[1] !== array_map(static fn (int $event): string => "$id $event", range(1, max(1, $count)))) {
                throw new Failure("stream $id was:\n$body");
            }
            $received += $count;
        }
        $sent = Report::fetch($instance)->parks - $first->parks;
        if ($received !== $sent) {
            throw new Failure("of $sent events, $received arrived");
        }

        return ['events' => $events, 'CPU us/event' => $cpu / $events, 'KiB each' => fdiv($during - $before, count($streams))];
    }
}
