<?php

declare(strict_types=1);

// The part of Workerman that the benchmark calls, so that PHPStan runs without it. Never loaded.

namespace Workerman {
    /** @method static void runAll() */
    class Worker
    {
        public static string $pidFile;
        public static string $statusFile;
        public static string $logFile;
        public int $count;
        public mixed $onMessage;

        public function __construct(public string $address)
        {
        }
    }
}

namespace Workerman\Connection {
    /** @method ?bool send(mixed $data) */
    class TcpConnection
    {
    }
}

namespace Workerman\Protocols\Http {
    /**
     * @method mixed get(?string $name = null)
     * @method string method()
     */
    class Request
    {
    }

    class Response
    {
        /** @param array<string, string> $headers */
        public function __construct(public int $status, public array $headers, public string $body)
        {
        }
    }
}
