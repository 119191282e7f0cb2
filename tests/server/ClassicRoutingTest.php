<?php

namespace Yoke\Tests;

/** Which script runs in each routing of classic mode, and what it is told of itself. */
final class ClassicRoutingTest extends ServerTestCase
{
    private const SHOW = <<<'PHP'
        $info = $_SERVER['PATH_INFO'] ?? null;
        $agrees = $_SERVER['SCRIPT_FILENAME'] === __FILE__ && getcwd() === __DIR__
            && $_SERVER['PHP_SELF'] === $_SERVER['SCRIPT_NAME'] . $info && $_SERVER['DOCUMENT_URI'] === $_SERVER['SCRIPT_NAME'];
        echo $agrees ? 'ran ' . $_SERVER['SCRIPT_NAME'] . ($info === null ? '' : " with $info") : json_encode($_SERVER);
        PHP;

    private const FILES = [
        'index.php' => self::SHOW,
        'about.php' => self::SHOW,
        'two words.php' => self::SHOW,
        'blog/index.php' => self::SHOW,
        '.hidden/tool.php' => self::SHOW,
        '../outside.php' => self::SHOW,
        'docs/index.html' => 'the docs',
        'app.html' => 'the app',
        'style.css' => 'the style',
    ];

    public function testTraditional(): void
    {
        $this->assertRoutes($this->classic(self::FILES), [
            '/' => 'ran /index.php',
            '/about.php?a=/b' => 'ran /about.php',
            '/two%20words.php' => 'ran /two words.php',
            '/about.php/a%20b/c.php' => 'ran /about.php with /a b/c.php',
            '/about.php/a/' => 'ran /about.php with /a/',
            '//blog//index.php' => 'ran /blog/index.php',
            '/blog/' => 'ran /blog/index.php',
            '/docs/' => 'the docs',
            '/style.css' => 'the style',
            '/2027/a-post/' => 'ran /index.php',
            '/missing.css' => 'ran /index.php',
            '/.hidden/tool.php' => 404,
            '/%2e%2e/outside.php' => 404,
        ]);
    }

    public function testTraditionalWithoutAnIndex(): void
    {
        $this->assertRoutes($this->classic(['about.php' => self::SHOW, 'upload.png' => '<?php echo "ran";']), [
            '/about.php' => 'ran /about.php',
            '/' => 404,
            '/missing.php' => 404,
            '/upload.png/x.php' => 404,
        ]);
    }

    public function testFramework(): void
    {
        $this->assertRoutes($this->classic(self::FILES, ['ENTRY_FILE' => 'index.php']), [
            '/' => 'ran /index.php',
            '/users/7' => 'ran /index.php',
            '/index.php/users/a%20b' => 'ran /index.php with /users/a b',
            '/about.php' => 'ran /index.php',
            '/blog/' => 'ran /index.php',
            '/missing.css' => 'ran /index.php',
            '/style.css' => 'the style',
            '/.hidden/tool.php' => 404,
        ]);
    }

    public function testFrameworkWithItsEntryOutsideTheRoot(): void
    {
        $this->assertRoutes($this->classic(self::FILES, ['ENTRY_FILE' => '../outside.php']), [
            '/users/7' => 'ran /outside.php',
            '/style.css' => 'the style',
        ]);
    }

    public function testSinglePageApplication(): void
    {
        $this->assertRoutes($this->classic(self::FILES, ['ENTRY_FILE' => 'app.html']), [
            '/' => 'the app',
            '/users/7' => 'the app',
            '/about.php' => 'ran /about.php',
            '/style.css' => 'the style',
            '/missing.php' => 404,
            '/missing.css' => 404,
        ]);
    }

    public function testNoRoot(): void
    {
        $this->assertRoutes($this->classic(self::FILES, ['ENTRY_FILE' => '{dir}/outside.php', 'DOCUMENT_ROOT' => 'false']), [
            '/' => 'ran /outside.php',
            '/public/style.css' => 'ran /outside.php',
            '/public/about.php' => 'ran /outside.php',
        ]);
    }

    public function testAScriptThatIsGoneOrClosedIsRefused(): void
    {
        $server = $this->classic(self::FILES, ['ENTRY_FILE' => 'index.php'])->expectLog('PHP cannot read the script', 'ERROR');
        $this->assertRoutes($server, ['/' => 'ran /index.php']);

        chmod("$server->dir/public/index.php", 0);
        $this->assertRoutes($server, ['/' => 403]);

        unlink("$server->dir/public/index.php");
        $this->assertRoutes($server, ['/' => 404]);
    }

    /** @param array $expected by target, the body of a 200, or another status */
    private function assertRoutes(Server $server, array $expected): void
    {
        $responses = $server->getAll(array_combine(array_keys($expected), array_keys($expected)));
        $this->assertSame($expected, array_map(fn ($response) => $response->status === 200 ? $response->body : $response->status, $responses));
    }
}
