<?php

namespace Yoke\Tests;

require_once __DIR__ . '/FrameworkCase.php';

final class SlimTest extends FrameworkCase
{
    protected const NAME = 'slim';
    protected const ARGUMENTS = ['worker.php'];
    protected const JSON_ROUTE = 'app.php';

    public function testTheManualsWorkerScript(): void
    {
        $script = Manual::example('docs/frameworks.md', 'Psr15')->with(['/usr/share/yoke/php' => Build::adapters()]);
        file_put_contents(self::$application . '/manual.php', $script->text);
        $command = Manual::example('docs/frameworks.md', 'serve worker.php')->with(['worker.php' => 'manual.php']);
        $server = $this->serve(arguments: self::argumentsOf($command));

        $users = $this->logIn($server);

        $this->assertSame(['one'], $users['ada']->get('/notes?add=one')->json());
        $this->assertApart($server, $users);
    }

    public function testRequestsCanComeFromMezziosFactory(): void
    {
        $this->assertSame(1, preg_match('/`(Laminas\S+)`/', Manual::pages()['docs/frameworks.md'], $factory));
        $this->edit('worker.php', 'ServerRequestCreatorFactory::create()->createServerRequestFromGlobals(...)', $factory[1], function () {
            $server = $this->serve();
            $this->assertApart($server, $this->logIn($server));
        });
    }

    public function testABodyThatCanOnlyBeCastToAStringIsSent(): void
    {
        $this->assertResponse(201, 'echoed;returned', $this->serve()->get('/callback'));
    }

    public function testAHandlerMayFlushBeforeItReturns(): void
    {
        $this->assertResponse(200, 'early;late', $this->serve()->get('/flushed'));
    }

    public function testAResponseIsSentAsItWasBuilt(): void
    {
        $response = $this->serve()->get('/headers');

        $this->assertResponse(202, str_repeat('x', 200_000), $response);
        $this->assertSame('/queue/1', $response->header('Location'));
        $this->assertSame(['native=1', 'a=1', 'b=2'], $response->headerValues('Set-Cookie'));
        $this->assertSame(['new', 'newer'], $response->headerValues('X-Replaced'));
    }
}
