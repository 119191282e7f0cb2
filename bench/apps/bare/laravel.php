<?php

declare(strict_types=1);

use Illuminate\Foundation\Application;
use Illuminate\Http\Request;
use Laravel\Octane\ApplicationFactory;
use Laravel\Octane\Contracts\Client;
use Laravel\Octane\OctaneResponse;
use Laravel\Octane\RequestContext;
use Laravel\Octane\Worker;

$folder = Yoke\working_directory();
require "$folder/vendor/autoload.php";
$_SERVER['LARAVEL_OCTANE'] = $_ENV['LARAVEL_OCTANE'] = '1';

$client = new class () implements Client {
    public string $body = '';

    /** @return array{Request, RequestContext} */
    public function marshalRequest(RequestContext $context): array
    {
        return [Request::capture(), $context];
    }

    public function respond(RequestContext $context, OctaneResponse $response): void
    {
        $this->body = (string) $response->response->getContent();
    }

    public function error(Throwable $e, Application $app, Request $request, RequestContext $context): void
    {
        throw $e;
    }
};
$worker = new Worker(new ApplicationFactory($folder), $client);
$worker->boot();

(require __DIR__ . '/loop.php')(static function () use ($worker, $client): string {
    $worker->handle(...$client->marshalRequest(new RequestContext()));

    return $client->body;
});
