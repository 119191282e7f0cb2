<?php

namespace Yoke\Tests;

/** The applications in examples/, as they are shipped. */
final class ExamplesTest extends ServerTestCase
{
    public function testHelloGreetsAndKeepsItsCounter(): void
    {
        $server = $this->example('hello');

        $this->assertResponse(200, "Hello, world!\nThis is request 1 on worker 0.\n", $server->get('/'));
        $this->assertResponse(200, "Hello, world!\nThis is request 2 on worker 0.\n", $server->get('/?name[]=x'));
        $response = $server->get('/?name=%3Cb%3E');
        $this->assertResponse(200, "Hello, <b>!\nThis is request 3 on worker 0.\n", $response);
        $this->assertSame('text/plain; charset=utf-8', $response->header('Content-Type'));
    }

    public function testSymfonyAnswersEachRequestAsUnderFpm(): void
    {
        $server = $this->symfony()->allowLog('No route found')->allowStderr('No route found');
        $fpm = new NginxFpm(self::filesOf('symfony'));
        $summary = fn ($response) => [$response->status, $response->header('Content-Type'), $response->body];

        try {
            foreach (['/api/hello?name=Ada', '/nowhere', '/api/hello', '/api/hello?name=%C3%A9'] as $target) {
                $this->assertSame($summary($fpm->connect()->get($target)), $summary($server->get($target)), $target);
            }
        } finally {
            $fpm->stop();
        }
        $this->assertResponse(200, '{"hello":"Ada"}', $server->get('/api/hello?name=Ada'));
        $this->assertSame(404, $server->get('/nowhere')->status);
    }

    public function testSymfonyReplacesItsWorkerOnlyWhenTheHandlerDidNotReturn(): void
    {
        $kernel = preg_replace(
            '/function hello\(.*\s+\{/',
            '$0 header("X-Count: " . \OxPHP\Server\Worker::current()->requestCount()); isset($_GET["exit"]) && exit;',
            self::filesOf('symfony')['src/Kernel.php'],
        );
        $server = $this->symfony(['src/Kernel.php' => $kernel]);

        $counts = array_map(
            fn ($query) => $server->get("/api/hello$query")->header('X-Count'),
            ['', '', '?exit', '', ''],
        );

        $this->assertSame(['1', '2', '3', '1', '2'], $counts);
    }

    private function symfony(array $changes = []): Server
    {
        $this->requireExtension('ctype', 'dom', 'mbstring', 'posix', 'tokenizer');
        return $this->example('symfony', $changes);
    }

    private function example(string $name, array $changes = []): Server
    {
        $files = $changes + self::filesOf($name);
        return $this->server($files['worker.php'], ini: ['include_path' => '/usr/share/php'], files: $files);
    }

    private static function filesOf(string $example): array
    {
        return Folder::filesOf(Build::checkout() . "/examples/$example");
    }
}
