<?php

declare(strict_types=1);

namespace Yoke\Laravel;

use Illuminate\Foundation\Application;
use Illuminate\Http\Request;
use Laravel\Octane\Contracts\StoppableClient;
use Laravel\Octane\Octane;
use Laravel\Octane\OctaneResponse;
use Laravel\Octane\RequestContext;
use OxPHP\Server\Worker;
use Symfony\Component\HttpFoundation\Response;
use Symfony\Component\HttpFoundation\StreamedResponse;

/** How Octane's worker gets a request from Yoke and answers it. */
final class Client implements StoppableClient
{
    /** @return array{Request, RequestContext} */
    public function marshalRequest(RequestContext $context): array
    {
        return [Request::capture(), $context];
    }

    public function respond(RequestContext $context, OctaneResponse $response): void
    {
        $answer = $response->response;
        $callback = $answer instanceof StreamedResponse ? $answer->getCallback() : null;
        if ($answer instanceof StreamedResponse && $callback !== null) {
            $answer->setCallback(static fn () => self::stream($callback()));
        }
        $answer->sendHeaders();
        echo $response->outputBuffer;
        $answer->sendContent();
        fastcgi_finish_request();
    }

    public function error(\Throwable $e, Application $app, Request $request, RequestContext $context): void
    {
        // A response may have failed while it was sent, and its length, file name or caching must not go to the error.
        if (!headers_sent()) {
            header_remove();
            Response::closeOutputBuffers(0, flush: false);
        }
        $text = Octane::formatExceptionForClient($e, $app->hasDebugModeEnabled());
        (new Response($text, 500, ['Content-Type' => 'text/plain']))->send();
    }

    /** Octane calls this after an exception that Laravel's kernel did not handle. */
    public function stop(): void
    {
        Worker::current()->scheduleExit();
    }

    /** Under Octane, Laravel leaves it to the server to run a stream's generator. */
    private static function stream(mixed $result): void
    {
        foreach ($result instanceof \Generator ? $result : [] as $piece) {
            echo $piece;
            if (ob_get_level() > 0) {
                ob_flush();
            }
            flush();
        }
    }
}
