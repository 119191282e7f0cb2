<?php

namespace Yoke\Tests;

use PHPUnit\Framework\Attributes\DataProvider;

/** Running out of memory. */
final class MemoryTest extends FatalCase
{
    private const INI = ['memory_limit' => '16M'];
    private const OVER = ['over' => '$first = megabytes(9); $second = megabytes(9);', 'under' => '$fits = megabytes(6);'];

    protected function setUp(): void
    {
        $this->requirePhpAllocator();
    }

    public static function shapes(): array
    {
        return array_map(fn ($code) => [$code], [
            'one string' => '$text = megabytes(20);',
            'a growing string' => 'for ($text = "";;) { $text .= megabytes(1); }',
            'a growing array' => 'for ($list = [];;) { $list[] = 1; }',
            'small objects' => 'for ($list = [];;) { $list[intdiv(@$n++, 1000)][] = new stdClass(); }',
            'cycles' => 'for ($list = [];;) { $node = new stdClass(); $node->self = $node; $node->text = str_pad(count($list), 900); $list[] = $node; }',
            'recursion' => 'dive();',
            'recursion in a Fiber' => '(new Fiber(dive(...)))->start();',
            'a generator' => 'foreach ((function () { for ($list = [];;) { yield $list[] = megabytes(1); } })() as $item);',
            'an output buffer' => 'ob_start(); for (;;) { echo megabytes(1); }',
            'a built-in' => 'json_decode("[" . str_repeat("[1],", 1_000_000) . "1]");',
            'a shutdown function' => 'register_shutdown_function(fn () => megabytes(20));',
            'far past the limit' => '$text = megabytes(2000);',
            'far past it by interpolation' => '$text = megabytes(9); $more = "$text$text$text$text$text$text";',
        ]);
    }

    /** @dataProvider shapes */
    #[DataProvider('shapes')]
    public function testRunningOutEndsThatRequestAlone(string $code): void
    {
        $server = $this->routes(
            ['die' => 'register_shutdown_function("note", "shutdown"); ' . $code] + self::OVER,
            'function dive() { return 1 + dive(); }',
            ini: self::INI,
        );
        $this->expectOutOfMemory($server)->allowLog('left too little room', 'WARN');
        $neighbour = $this->parkNeighbour($server);
        $this->assertSame(500, $server->get('/die')->status);
        $this->assertSame(self::HEALTHY, $this->releaseNeighbour($server, $neighbour)->json());
        $this->assertSame(['shutdown', 'neighbour'], $server->notes());
        $this->assertSame([200, 500, 200], $this->statuses(array_map($server->get(...), ['/under', '/over', '/under'])));
        $server->waitForLog(self::OUT_OF_MEMORY, 'ERROR', count: 2);
        $this->assertCount(2, $server->logs(self::OUT_OF_MEMORY));
    }

    public function testRunningOutWhileTheBodyIsParsed(): void
    {
        $server = $this->routes(['form' => 'note("ran");'], ini: ['memory_limit' => '8M', 'max_input_vars' => 1_000_000]);
        $neighbour = $this->parkNeighbour($this->expectOutOfMemory($server));
        $this->assertSame(500, $server->post('/form', str_repeat('a[][]=1&', 100_000), ['Content-Type' => 'application/x-www-form-urlencoded'])->status);
        $this->assertSame(self::HEALTHY, $this->releaseNeighbour($server->allowLog(self::RECYCLE), $neighbour)->json());
        $this->assertSame(200, $server->post('/form', ['a' => 1])->status);
        $this->assertSame(['neighbour', 'ran'], $server->notes());
    }

    /** On PHP 8.5 the error's backtrace alone is larger than the limit. */
    public function testAfterRunawayRecursionTheSameWorkerHasItsMemoryAndItsLimitBack(): void
    {
        $server = $this->routes(
            ['dive' => 'dive();', 'real' => 'echo memory_get_usage(true);'] + self::OVER,
            'function dive() { return 1 + dive(); }',
            ini: self::INI + ['fatal_error_backtraces' => 1, 'opcache.jit' => 'off'],
        )->expectLog(self::OUT_OF_MEMORY, 'ERROR', times: 6);
        $life = $this->assertHealthy($server);
        for ($round = 0; $round < 3; $round++) {
            $this->assertSame(500, $server->get('/dive')->status);
            $this->assertLessThanOrEqual(16 << 20, (int) $server->get('/real')->body);
            $this->assertSame([500, 200], $this->statuses([$server->get('/over'), $server->get('/under')]));
        }
        $this->assertSame($life, $this->assertHealthy($server));
    }

    public function testOthersAreServedWhileTheShutdownFunctionOfSuchARequestIsParked(): void
    {
        $server = $this->routes(
            ['dive' => 'register_shutdown_function(fn () => gate(park: true)); dive();'] + self::OVER,
            'function dive() { return 1 + dive(); }',
            ini: self::INI + ['fatal_error_backtraces' => 0, 'opcache.jit' => 'off'],
        )->expectLog(self::OUT_OF_MEMORY, 'ERROR', times: 2);
        $dying = $server->begin('/dive');
        $server->gate()->waitForArrival();
        $life = $this->assertHealthy($server);
        $server->gate()->open();
        $this->assertSame([500, 200, 500], $this->statuses([$dying->read(), $server->get('/under'), $server->get('/over')]));
        $this->assertSame($life, $this->assertHealthy($server));
    }

    public function testHoldingMoreThanTheLimitAfterwardsRecyclesOnceNothingIsInFlight(): void
    {
        $server = $this->routes(
            ['keep' => 'register_shutdown_function(function () use (&$kept) { ini_set("memory_limit", "64M"); $kept = megabytes(20); }); megabytes(20);'],
            '$kept = null;',
            ini: self::INI,
        );
        $neighbour = $this->parkNeighbour($this->expectOutOfMemory($server));
        $life = $server->get('/keep')->header('X-Life');
        $this->assertSame([], $server->logs(self::RECYCLE));
        $this->assertSame(200, $this->releaseNeighbour($server, $neighbour)->status);
        $server->waitForLog('left more than memory_limit in use', 'WARN');
        $this->assertNotSame($life, $this->assertHealthy($server));
        $server->waitForLog('Recycled workers detected');
        $this->assertSame(['scheduled' => 1], $this->recycles($server));
    }

    public function testAHeapWhoseChunksArePinnedIsRecycled(): void
    {
        $server = $this->routes(
            ['pin' => 'for ($list = [], $n = 0;; $n++) { $list[] = $text = str_pad("$n", 50_000); $n % 30 || $kept[] = $text; }'] + self::OVER,
            '$kept = [];',
            ini: self::INI,
        );
        $this->expectOutOfMemory($server)->expectLog('left too little room', 'WARN', times: 1);
        $this->assertSame([500, 200], $this->statuses([$server->get('/pin'), $server->get('/under')]));
    }

    public function testLargeStringsGrowAndShrinkOnHugePages(): void
    {
        $server = $this->worker(<<<'PHP'
            for ($text = '', $i = 0; $i < 300; $i++) $text .= str_repeat(md5($i), 1000);
            $file = tmpfile();
            fwrite($file, $text);
            rewind($file);
            $shrunk = fread($file, 15 << 20);
            $maps = file_get_contents('/proc/self/smaps');
            echo json_encode([md5($text), md5($shrunk), (bool) preg_match('/^VmFlags:.* hg /m', $maps)]);
            PHP);
        $expected = md5(implode(array_map(fn ($i) => str_repeat(md5($i), 1000), range(0, 299))));
        $advises = is_dir('/sys/kernel/mm/transparent_hugepage');
        foreach ([1, 2] as $round) {
            $this->assertSame([$expected, $expected, $advises], json_decode($server->get()->body));
        }
    }

    public function testAFatalErrorWithinEchoDoesNotLeakItsString(): void
    {
        $server = $this->worker(<<<'PHP'
            if (!$_GET) return print memory_get_usage();
            header_register_callback(fn () => eval('function strlen() {}'));
            $text = str_repeat('a', 1_000_000);
            echo $text;
            PHP)->expectLog('Cannot redeclare', 'ERROR');
        $server->get('/?die');
        $before = (int) $server->get()->body;
        $server->get('/?die');
        $this->assertEqualsWithDelta($before, (int) $server->get()->body, 500_000);
    }

    public function testParsingABodyAgainLeaksNothing(): void
    {
        $this->skipUnless(EnginePhp::get()->versionId >= 80400, 'request_parse_body() came with PHP 8.4');
        $server = $this->worker(<<<'PHP'
            static $kept;
            $old = $kept ? stream_get_contents($kept) : '';
            $kept = fopen('php://input', 'r');
            foreach ([1, 2] as $_) try { $fields ??= request_parse_body()[0]; } catch (RequestParseBodyException) {}
            echo json_encode([$old, strlen($fields['a'] ?? ''), count(get_resources('stream'))]);
            PHP);
        $body = 'a=' . str_repeat('x', 100_000);
        $form = 'application/x-www-form-urlencoded';
        foreach ([['POST', $form, 0], ['POST', 'application/json', 0], ['PUT', $form, 100_000]] as [$method, $type, $length]) {
            $answers = array_map(fn () => $server->request($method, '/', ['Content-Type' => $type], $body)->json(), range(1, 4));
            $this->assertSame(['', $length], array_slice($answers[3], 0, 2));
            $this->assertSame($answers[1], $answers[3], "$method $type");
        }
    }
}
