<?php

declare(strict_types=1);

namespace Yoke\Bench\Workload;

use Yoke\Bench\Failure;
use Yoke\Bench\Instance;
use Yoke\Bench\Load;
use Yoke\Bench\Route;
use Yoke\Bench\Server\Server;
use Yoke\Bench\Server\Yoke;
use Yoke\Bench\Setup;

/** One client's latency alone and then beside thousands that do nothing, and the memory that an idle one takes. */
final class Crowd extends Comparison
{
    private const CLIENTS = 5000;
    private const SPARE_DESCRIPTORS = 200;

    public function __construct(string $app, private readonly Route $route)
    {
        parent::__construct(new Setup($app, connections: 1), 'beside: p50 us');
    }

    public function describe(): string
    {
        $clients = number_format(self::CLIENTS);

        return "GET {$this->route->target} by one client, alone and beside $clients that are idle or stuck in a body";
    }

    public function suits(Server $server): bool
    {
        return $server instanceof Yoke;
    }

    protected function measure(Instance $instance, int $seconds): array
    {
        if ((posix_getrlimit()['soft openfiles'] ?? 0) < self::CLIENTS + self::SPARE_DESCRIPTORS) {
            throw new Failure('too few open files are allowed; raise `ulimit -Hn`');
        }
        $instance->warmUp($this->route, 1);
        $alone = (new Load($instance, $this->route, 1, $seconds))->result();

        $before = $instance->tree()->pssKib();
        $crowd = array_map(fn () => $this->idleClient($instance), range(1, self::CLIENTS));
        $grown = $instance->tree()->pssKib() - $before;
        foreach (array_slice($crowd, 0, intdiv(self::CLIENTS, 2)) as $socket) {
            fwrite($socket, "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\na");
        }
        $instance->warmUp($this->route, 1);
        $beside = (new Load($instance, $this->route, 1, $seconds))->result();
        if (array_filter($crowd, feof(...)) !== []) {
            throw new Failure('the server closed some of the idle connections; lower --seconds');
        }

        return [
            'alone: p50 us' => $alone->p50,
            'alone: p99 us' => $alone->p99,
            'beside: p50 us' => $beside->p50,
            'beside: p99 us' => $beside->p99,
            'KiB per idle client' => fdiv($grown, self::CLIENTS),
        ];
    }

    /** @return resource A connection that has had one answer. */
    private function idleClient(Instance $instance)
    {
        $socket = @stream_socket_client("tcp://127.0.0.1:$instance->port") ?: throw new Failure('cannot connect');
        fwrite($socket, "GET {$this->route->target} HTTP/1.1\r\nHost: localhost\r\n\r\n");
        stream_get_line($socket, 65536, "\r\n\r\n");
        if (stream_get_contents($socket, strlen($this->route->body)) !== $this->route->body) {
            throw new Failure('a client of the crowd got a wrong answer');
        }

        return $socket;
    }
}
