<?php

declare(strict_types=1);

namespace Yoke\Psr15;

use Psr\Http\Message\ResponseInterface;
use Psr\Http\Message\ServerRequestInterface;
use Psr\Http\Message\StreamInterface;
use Psr\Http\Server\RequestHandlerInterface;
use Yoke\Loop;

/** Serves a PSR-15 handler, such as a Slim or Mezzio application. */
final class Runner
{
    private const PIECE_BYTES = 65536;

    /**
     * @param \Closure(): ServerRequestInterface $createRequest builds the request from the superglobals
     * @param (\Closure(ServerRequestInterface, ResponseInterface): void)|null $afterResponse runs once the client has
     *        its response. PSR-15 has no reset of its own, so reset the application's services here
     */
    public function __construct(
        private readonly RequestHandlerInterface $handler,
        private readonly \Closure $createRequest,
        private readonly ?\Closure $afterResponse = null,
    ) {
    }

    public function run(): void
    {
        Loop::run(function (): void {
            $request = ($this->createRequest)();
            $response = $this->handler->handle($request);
            if (!headers_sent()) {
                self::sendHead($response);
            }
            self::sendBody($response->getBody());
            fastcgi_finish_request();
            $this->afterResponse?->__invoke($request, $response);
        });
    }

    private static function sendHead(ResponseInterface $response): void
    {
        foreach ($response->getHeaders() as $name => $values) {
            // PHP's session may have set a cookie already.
            $replaces = strcasecmp((string) $name, 'Set-Cookie') !== 0;
            foreach ($values as $value) {
                header("$name: $value", $replaces);
                $replaces = false;
            }
        }
        // Last, because a Location or WWW-Authenticate header changes the status.
        header(rtrim("HTTP/1.1 {$response->getStatusCode()} {$response->getReasonPhrase()}"));
    }

    private static function sendBody(StreamInterface $body): void
    {
        // Such a body, as Laminas's CallbackStream, makes its content when it is cast.
        if (!$body->isReadable()) {
            echo $body;
            return;
        }
        // A body that cannot be rewound is being made as it is read, so each piece goes out at once.
        $isLive = !$body->isSeekable();
        if (!$isLive) {
            $body->rewind();
        }
        while (!$body->eof() && connection_aborted() === 0) {
            echo $body->read(self::PIECE_BYTES);
            if ($isLive) {
                if (ob_get_level() > 0) {
                    ob_flush();
                }
                flush();
            }
        }
    }
}
